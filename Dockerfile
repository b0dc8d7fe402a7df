# `docker build .` compiles Firn. `make dist` takes the target "release", with a finished program.
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build make build

FROM gcr.io/distroless/static-debian12:nonroot AS distroless

FROM distroless AS base
# There is no mkdir here, and a volume takes its owner from this folder.
COPY --from=distroless --chown=nonroot:nonroot /home/nonroot /var/lib/firn
ENV FIRN_DATA_DIR=/var/lib/firn
VOLUME /var/lib/firn
EXPOSE 9092 9192 9292
ENTRYPOINT ["/usr/bin/firn"]

FROM base AS release
COPY firn /usr/bin/firn

FROM base
COPY --from=build /src/bin/firn /usr/bin/firn
