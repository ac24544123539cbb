# `make docs` builds the manual into site/. In strict mode, any warning fails the build.
site_name: urnng
strict: true
use_directory_urls: false # so that the pages can be opened as files, without a server

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from the network

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # read the source, and never import it
            docstring_style: null # the docstrings are plain Markdown
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: true # its comments give the fields' shapes and units

nav:
  - Overview and glossary: index.md
  - Guides:
      - english.md
      - data.md
      - trees.md
      - surprisal.md
      - tutorial.md
      - paper.md
      - lightning.md
      - experiments.md
      - study.md
  - Reference:
      - models.md
      - training.md
      - commands.md
      - metrics.md
      - api.md
  - About:
      - performance.md
      - architecture.md
      - credits.md
