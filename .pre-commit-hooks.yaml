- id: hardrail
  name: Hardrail
  description: Judge what is staged by the committed Hardrail policy
  entry: hardrail check --staged
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
