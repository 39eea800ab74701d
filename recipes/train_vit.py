"""accelerate launch recipes/train_vit.py [CONFIG.yaml] [--dataset DIR_OR_ID] [--output_dir DIR] [flags]

From an installed copy: accelerate launch -m ppml_hf.cli.train_vit ...
"""

from ppml_hf.cli.train_vit import main

if __name__ == "__main__":
    main()
