"""python recipes/train_sealed.py RELEASE... --output_dir DIR [--test_dataset DIR_OR_ID]

From an installed copy: python -m ppml_hf.cli.train_sealed ...
"""

from ppml_hf.cli.train_sealed import main

if __name__ == "__main__":
    main()
