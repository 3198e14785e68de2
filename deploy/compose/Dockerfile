# The two images that only docker-compose.yml needs.

FROM maven:3-eclipse-temurin-21 AS plugin
RUN mvn --batch-mode --quiet dependency:copy -Dartifact=io.debezium:debezium-connector-postgres:3.7.1.Final:tar.gz:plugin -DoutputDirectory=/tmp/plugin && \
    mkdir -p /connect/plugins && tar -xzf /tmp/plugin/*.tar.gz -C /connect/plugins

FROM apache/kafka:4.4.0 AS debezium
COPY --from=plugin --chown=appuser /connect /connect
WORKDIR /connect

FROM golang:1.26-trixie AS testenv
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -C cmd/testenv -o /testenv .

FROM debian:trixie-slim AS workspace
COPY --from=testenv /testenv /usr/local/bin/testenv
USER 65532:65532
ENTRYPOINT ["testenv"]
