# Servers for development, on the loopback address only. docs/stores.md lists their URLs.
name: hafiza

x-postgres: &postgres
  image: pgvector/pgvector:pg18
  healthcheck:
    # Over TCP, since the server that runs during initialisation listens only on a socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=hafiza]
    interval: 2s
    retries: 30

x-oracle: &oracle
  image: container-registry.oracle.com/database/free:23.26.2.0
  profiles: [oracle]

services:
  redis:
    image: redis:8
    command: [--appendonly, "yes", --appendfsync, always, --requirepass, "${DB_PASSWORD:-hafiza}"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]

  postgres:
    <<: *postgres
    environment:
      POSTGRES_USER: hafiza
      POSTGRES_PASSWORD: ${DB_PASSWORD:-hafiza}
    ports: ["127.0.0.1:5432:5432"]
    volumes: [postgres:/var/lib/postgresql]
    configs:
      - source: allow-replication
        target: /docker-entrypoint-initdb.d/allow-replication.sh

  standby:
    <<: *postgres
    user: postgres
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      PGPASSWORD: ${DB_PASSWORD:-hafiza}
    # It keeps no volume: a new container copies the primary again.
    entrypoint:
      - sh
      - -ec
      - |
        [ -s "$$PGDATA/PG_VERSION" ] || pg_basebackup -h postgres -U hafiza -D "$$PGDATA" -R -c fast
        chmod 700 "$$PGDATA"
        exec postgres
    ports: ["127.0.0.1:5433:5432"]

  # An empty volume belongs to root, and Oracle's account must write to it.
  oracle-volumes:
    <<: *oracle
    user: root
    entrypoint: [chown, "oracle:oinstall", /one, /other]
    volumes: ["oracle:/one", "true-cache:/other"]

  oracle:
    <<: *oracle
    depends_on:
      oracle-volumes: { condition: service_completed_successfully }
    environment:
      ORACLE_PWD: ${DB_PASSWORD:-hafiza}
      ENABLE_ARCHIVELOG: "true"
      ENABLE_FORCE_LOGGING: "true"
    ports: ["127.0.0.1:1521:1521"]
    # The image reads these settings only if the folder is empty, so its ready-made database is not copied in.
    volumes: [{ type: volume, source: oracle, target: /opt/oracle/oradata, volume: { nocopy: true } }]
    configs:
      - source: oracle-user
        target: /opt/oracle/scripts/startup/hafiza.sql

  true-cache:
    <<: *oracle
    depends_on:
      oracle: { condition: service_healthy }
    environment:
      ORACLE_PWD: ${DB_PASSWORD:-hafiza}
      TRUE_CACHE: "true"
      PRIMARY_DB_CONN_STR: oracle:1521/FREE
      # The image keeps the primary's password file beside its data.
      PRIMARY_DB_PWD_FILE: /primary/dbconfig/FREE/dbs/orapwFREE
    ports: ["127.0.0.1:1522:1521"]
    volumes:
      - { type: volume, source: true-cache, target: /opt/oracle/oradata, volume: { nocopy: true } }
      - { type: volume, source: oracle, target: /primary, read_only: true }

configs:
  allow-replication:
    content: echo "host replication hafiza all scram-sha-256" >> "$$PGDATA/pg_hba.conf"
  oracle-user:
    content: |
      ALTER SESSION SET CONTAINER = FREEPDB1;
      CREATE USER IF NOT EXISTS hafiza IDENTIFIED BY "${DB_PASSWORD:-hafiza}"
        DEFAULT TABLESPACE users QUOTA UNLIMITED ON users;
      GRANT CREATE SESSION, DB_DEVELOPER_ROLE TO hafiza;

volumes:
  redis:
  postgres:
  oracle:
  true-cache:
