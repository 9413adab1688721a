# See docs/guides/container.md.
name: trimtab

services:
  server:
    image: localhost/trimtab-server
    pull_policy: never
    command:
      - serve
      - --repo=${TRIMTAB_REPO:?set it in .env to the URL of the fleet repo}
      - --fleet=${TRIMTAB_FLEET:?set it in .env to what trimtab id prints}
      - --listen=0.0.0.0:8470
      - --data=/data
    env_file: .env
    ports:
      # For a proxy on this host that speaks HTTPS.
      - 127.0.0.1:8470:8470
    volumes:
      - data:/data
      - backup:/backup
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  data:
  backup:
