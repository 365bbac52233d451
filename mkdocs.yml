site_name: simgen
site_dir: build/site
strict: true
use_directory_urls: false # so that the built site also opens from disk
theme:
  name: readthedocs # which brings its own fonts
  highlightjs: false # which would come from another host
plugins: []
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
