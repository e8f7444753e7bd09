"""The one way in: files, standard input, the demo and any collector all go through `Load`."""
