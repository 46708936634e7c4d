"""The verification core of capsulelog. It runs unchanged in CPython and in Pyodide.

It reads no file, socket or clock: see `ports`. The supported Python API is the `capsulelog`
package; the modules here are its internals, one for each format or step.
"""
