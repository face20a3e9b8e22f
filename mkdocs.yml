# `make site` builds the manual into build/site.
site_name: Sard
site_dir: build/site
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # It would come from another host.
hooks: [scripts/site_sources.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [bindings/python]
          options:
            allow_inspection: false
            docstring_style: null
            inherited_members: true
            show_if_no_docstring: true
            show_source: false
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
not_in_nav: /source/

nav:
  - index.md
  - installing.md
  - Running a model:
      - command-line.md
      - python.md
      - cpp.md
      - c.md
      - java.md
      - haskell.md
      - generation.md
      - scoring.md
      - hub-models.md
      - custom-operators.md
  - Repairing and shrinking:
      - checking.md
      - report.md
      - shapes.md
      - converting.md
      - optimizing.md
      - editing.md
      - quantizing.md
      - files.md
  - Moving over:
      - from-onnxruntime.md
      - from-onnx.md
      - menoh.md
  - What to expect:
      - answers.md
      - safety.md
      - performance.md
      - source/CHANGELOG.md
  - Reference:
      - operators.md
      - reference/python.md
      - reference/headers.md
  - Changing sard:
      - source/CONTRIBUTING.md
      - architecture.md
      - extending.md
      - testing.md
      - new-onnx-release.md
