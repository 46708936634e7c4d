site_name: capsulelog
site_dir: build/docs
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
markdown_extensions: [admonition, pymdownx.superfences, toc]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - guide.md
  - How to:
      - operator.md
      - private.md
      - watching.md
      - hosting.md
      - keys.md
      - sharing.md
      - recovery.md
      - reader.md
      - auditor.md
      - cluster.md
      - witness.md
      - other-tools.md
  - Reference:
      - concepts.md
      - inputs.md
      - commands.md
      - python.md
      - format.md
      - threat-model.md
      - architecture.md
      - performance.md
