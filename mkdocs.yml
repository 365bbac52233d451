site_name: simgen
site_dir: build/site
strict: true
use_directory_urls: false # so that the built site also opens from disk
theme:
  name: readthedocs # which brings its own fonts
  highlightjs: false # which would come from another host
extra_css: [style.css]
plugins: []
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/sweep.md
      - how-to/paired.md
      - how-to/stimuli.md
      - how-to/walking.md
      - how-to/recordings.md
      - how-to/paths.md
      - how-to/movers.md
      - how-to/eyes.md
      - how-to/scenes.md
      - how-to/own-worlds.md
      - how-to/own-networks.md
      - how-to/lesions.md
      - how-to/real-video.md
      - how-to/real-cameras.md
      - how-to/streaming.md
      - how-to/cluster.md
      - how-to/airsim.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/keys.md
      - reference/python.md
      - reference/conventions.md
      - reference/platforms.md
      - reference/worlds.md
      - reference/scenes.md
      - reference/motion.md
      - reference/recordings.md
      - reference/cameras.md
      - reference/airsim.md
      - reference/format.md
      - reference/clip.md
      - reference/loading.md
      - reference/inspect.md
      - reference/faults.md
      - reference/hdf5.md
      - reference/training.md
      - reference/objectives.md
      - reference/models.md
      - reference/probes.md
      - reference/alignment.md
      - reference/video.md
  - Explanation:
      - explanation/architecture.md
      - explanation/departures.md
  - Measurements:
      - performance.md
      - model-card.md
