"""The many-shot scaling sweep (Salim et al., "Beyond Many-Shot Translation")."""
