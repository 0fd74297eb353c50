"""The parts of the filesystem store.

They work on strings and descriptors, since every call here is paid for once per file.
"""
