# The hook calls the tensorctl that is on PATH. With `language: python`, pre-commit would compile this repository.
- id: tensorctl-validate
  name: tensorctl validate
  description: Check models' structure, shapes, names and weights without running them
  entry: tensorctl validate
  language: system
  files: '\.(pb|pbtxt|keras|h5|tflite)$'
  # These belong to a model, but are none.
  exclude: '(^|/)(fingerprint\.pb|keras_metadata\.pb)$|\.weights\.h5$'
