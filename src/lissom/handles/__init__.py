"""The handle that users hold: its storage cell, its views, writes, and memory shared with NumPy."""
