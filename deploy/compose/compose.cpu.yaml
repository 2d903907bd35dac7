# On top of compose.yaml, for a machine with no GPU: `make up CPU=1`.
services:
  server:
    image: resdec-vllm:cpu
    build:
      args:
        BASE_IMAGE: cpu
    deploy: !reset null
