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
  - Guides:
      - operator.md
      - watching.md
      - reader.md
      - auditor.md
      - bundles.md
      - witness.md
      - github-pages.md
      - buckets.md
      - moving.md
      - notices.md
      - recovery.md
      - plimsoll.md
      - services.md
  - Reference:
      - concepts.md
      - inputs.md
      - commands.md
      - python.md
      - format.md
      - threat-model.md
      - architecture.md
      - performance.md
