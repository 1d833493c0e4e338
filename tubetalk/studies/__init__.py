"""Five studies of what articulatory information contributes to models of speech."""
