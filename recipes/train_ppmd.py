"""python recipes/train_ppmd.py [RELEASE...] [--test_file CSV] [--output_dir DIR]

From an installed copy: python -m ppml_hf.cli.train_ppmd ...
"""

from ppml_hf.cli.train_ppmd import main

if __name__ == "__main__":
    main()
