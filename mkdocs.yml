site_name: l2d2c-sim
strict: true  # --quiet turns this off, by hiding the warnings
use_directory_urls: false  # so that the built site also opens from a folder
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false  # it would come from another host
  navigation_depth: 2
extra_css: [site.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false
            docstring_style: null
            members_order: source
            separate_signature: true
            
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

markdown_extensions:
  - pymdownx.highlight: {noclasses: true, guess_lang: false}
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as Git hosts make anchors

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Start here:
      - benchmarks.md
      - networks.md
      - tutorial.md
  - Run experiments:
      - scenarios.md
      - studies.md
      - reports.md
      - tasks.md
      - swarm.md
      - unlike-agents.md
      - live.md
      - gpu.md
  - Extend it:
      - protocols.md
      - plugins.md
      - testing.md
  - What is simulated:
      - model.md
      - learner.md
      - methods.md
      - baselines.md
  - Results:
      - findings.md
      - reproduction.md
      - performance.md
  - Reference:
      - keys.md
      - outputs.md
      - network-files.md
      - wire.md
      - glossary.md
      - api.md
      - l2d2c_sim: reference-running.md
      - l2d2c_sim.plugins: reference-plugins.md
  - The project:
      - CONTRIBUTING.md
      - architecture.md
      - CHANGELOG.md
