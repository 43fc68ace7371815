site_name: geostat
site_description: Recalibrate a classifier's probabilities, with honest uncertainty and guaranteed deferral.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
# These tables are written by validation/, and the pages link to them.
not_in_nav: /results/
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  links:
    anchors: warn
markdown_extensions:
  - docs.typesetting
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            docstring_section_style: list
            extensions: [docs/shared_parameters.py]
            filters: ["!^_"]
            heading_level: 3
            separate_signature: true
            line_length: 90
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - glossary.md
  - Calibrate:
      - input.md
      - sampling.md
      - follow-up.md
      - choosing-a-fit.md
      - summary.md
      - subgroups.md
      - scikit-learn.md
      - large-data.md
  - Measure:
      - metrics.md
      - plots.md
  - Decide:
      - deferral.md
      - risk-models.md
      - planning.md
  - Document:
      - report.md
      - command-line.md
      - files.md
  - Deploy:
      - serving.md
      - monitoring.md
  - Check:
      - ledger.md
      - surrogate.md
      - measured-results.md
      - paper.md
  - Notebooks:
      - notebooks/analysis.md
      - notebooks/validation-study.md
      - notebooks/monitoring.md
      - notebooks/symbolic-checks.md
  - Reference:
      - methods.md
      - api.md
      - architecture.md
extra_css: [tables.css]
