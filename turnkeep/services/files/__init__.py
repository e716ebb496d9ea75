"""Files: their sealed pieces, uploads that wait for a message, and the files of turns."""
