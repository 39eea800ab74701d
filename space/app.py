"""python space/app.py [--model DIR] [--table-model DIR] [--port N]

From an installed copy: ppml-hf serve ...   For a Hugging Face Space: ppml-hf assemble-space OUT
The page and its JavaScript are in ppml_hf/workflows/space.
"""

from ppml_hf.cli.serving import main

if __name__ == "__main__":
    main()
