"""The speed, growth and maxima of mixed models. Each module rewrites its table in docs/timings.md."""
