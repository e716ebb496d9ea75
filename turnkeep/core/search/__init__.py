"""The rules of search: what matches, and the filters that say where nothing can."""
