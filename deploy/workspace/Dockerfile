# A workspace with sshd, a file server and code-server, on any Debian image:
#
#   docker build --build-arg BASE=python:3.13-bookworm -t warren-workspace:python deploy/workspace
#   docker build --build-arg BASE=golang:1.26-bookworm -t warren-workspace:go deploy/workspace
#   docker build --build-arg BASE=node:24-bookworm -t warren-workspace:node deploy/workspace

ARG BASE=debian:bookworm
FROM codercom/code-server:4.114.0 AS code-server

FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git openssh-server python3 rsync \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
 && useradd --non-unique --uid 1000 --create-home --shell /bin/bash --password '*' dev
COPY --from=code-server /usr/lib/code-server /usr/lib/code-server
RUN ln -s /usr/lib/code-server/bin/code-server /usr/local/bin/
COPY sshd_config /etc/ssh/workspace.conf
COPY --chmod=755 start /usr/local/bin/start-workspace
USER 1000:1000
ENV HOME=/home/dev USER=dev
ENTRYPOINT ["start-workspace"]
