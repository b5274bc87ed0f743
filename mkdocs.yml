site_name: Lissom
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            filters: ["!^_"]
            merge_init_into_class: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - start.md
  - pytorch.md
  - Guide:
      - ragged.md
      - ragged_ops.md
      - laziness.md
      - compile.md
      - explain.md
      - gradients.md
      - training.md
      - sequences.md
      - precision.md
      - sparse.md
      - quantized.md
      - embedding.md
      - generation.md
      - cuda.md
      - exchange.md
      - checkpoints.md
      - distributed.md
      - robustness.md
  - speed.md
  - Reference:
      - reference/lissom.md
      - reference/tensor.md
      - reference/nested.md
      - reference/nn.md
      - reference/training.md
      - reference/others.md
  - Inside:
      - architecture.md
      - extending.md
