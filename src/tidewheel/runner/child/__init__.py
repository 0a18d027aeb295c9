"""What runs on the far side of the socket. The supervisor imports nothing from here."""
