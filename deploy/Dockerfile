# From the root of a clone: docker build -f deploy/Dockerfile -t warren:0.1.0 .

# Only BuildKit sets BUILDPLATFORM.
FROM --platform=${BUILDPLATFORM:-linux} golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -o /out/ ./cmd/warrend ./cmd/warren ./cmd/warren-agent ./cmd/warren-workspace

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/warrend"]
