from ppml_hf.cli.app import main

main()
