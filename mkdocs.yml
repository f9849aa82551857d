site_name: constrained
site_description: Valid structured output from local reasoning models
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: public
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            docstring_options: {warn_missing_types: false}

nav:
  - Tutorial: index.md
  - How to:
      - Run a model: runtimes.md
      - Extract and classify: extraction.md
      - Get right answers: quality.md
      - Mend bent values: reconsider.md
      - Turn documents into a table: documents.md
      - Evaluate on your own texts: eval.md
      - Call tools: tools.md
      - Serve a model: server.md
      - Run a batch: batch.md
      - Use Ollama or llama-server: hosts.md
      - Use Transformers: transformers.md
      - Use MLX: mlx.md
      - Use vLLM: vllm.md
      - Probe a model: probe.md
      - Repair transcripts: transcripts.md
      - Run the vision suite: suite.md
  - Reference:
      - Formats, options and replies: reference.md
      - Command line: cli.md
      - JSON Schema: schemas.md
      - Text formats and quotes: formats.md
      - Model families: families.md
      - Budgets and guards: guards.md
      - Performance: performance.md
      - API: api/constrained.md
      - API of the adapters: api/adapters.md
  - Internals:
      - Architecture: architecture.md
      - Development: development.md
      - Decisions:
          - adr/deferred-binding.md
          - adr/schemas.md
          - adr/endings.md
          - adr/engines.md
          - adr/kernels.md
          - adr/whitespace-limit.md
          - adr/generation-loop.md
          - adr/servers.md
