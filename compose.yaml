# A primary and a replica. They have no password, so only this host can reach the primary's port.
services:
  primary:
    build: .
    image: ${WEIR_IMAGE:-weir}
    command: --appendonly yes --protected-mode no
    ports:
      - 127.0.0.1:${PORT-6379}:6379
    volumes:
      - data:/data

  # It follows without the module too, but needs it for peeks and to take over.
  replica:
    image: ${WEIR_IMAGE:-weir}
    command: --replicaof primary 6379
    depends_on:
      - primary

volumes:
  data:
