"""The one bridge into stock Ultralytics. `hook` is the way in; every patch passes stock models straight through."""
