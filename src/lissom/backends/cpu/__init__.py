"""The CPU back end: the tile IR as LLVM IR with explicit vectors."""
