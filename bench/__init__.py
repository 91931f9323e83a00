"""Time and error of derivatives by fastad, by differences and by other engines.

Run `python -m bench --help`. docs/performance.md gives the method.
"""
