FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=${VERSION}" -o /omni ./cmd/omni && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /omni /omni
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV OMNI_CONFIG=/etc/omni/config.yaml OMNI_DATA_DIR=/data HOME=/data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/omni"]
CMD ["serve", "--http", "0.0.0.0:8080", "--log-json"]
