from simgen.cli import main

main()
