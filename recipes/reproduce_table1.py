"""python recipes/reproduce_table1.py CONFIG.yaml --output_dir DIR [--repeats N] [--rows ROW...]

From an installed copy: python -m ppml_hf.cli.reproduce_table1 ...
"""

from ppml_hf.cli.reproduce_table1 import main

if __name__ == "__main__":
    main()
