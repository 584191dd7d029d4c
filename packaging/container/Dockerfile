# From the top of the checkout:
#   docker build -f packaging/container/Dockerfile -t sluice .

FROM gcc:16-trixie AS build
COPY . /src
WORKDIR /out
RUN /src/sluice deb

FROM debian:trixie-slim

# The official image's IDs, so that its volumes keep their owner
RUN groupadd --system --gid 999 postgres \
 && useradd --system --uid 999 --gid postgres --home-dir /var/lib/postgresql --shell /bin/bash postgres

RUN --mount=from=build,source=/out,target=/out \
    export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends libnss-wrapper locales postgresql-common xz-utils zstd \
 && echo 'create_main_cluster = false' >>/etc/postgresql-common/createcluster.conf \
 && apt-get install -y --no-install-recommends /out/sluice-18_*.deb \
 && rm -rf /var/lib/apt/lists/* \
 && localedef -i en_US -f UTF-8 en_US.utf8 \
 && printf '%s\n' "listen_addresses = '*'" "unix_socket_directories = '/var/run/postgresql, /tmp'" \
    >>/usr/lib/sluice/18/share/postgresql/postgresql.conf.sample \
 && install -d -o postgres -g postgres -m 1777 /var/lib/postgresql /var/run/postgresql \
 && mkdir /docker-entrypoint-initdb.d

ENV LANG=en_US.utf8
ENV PATH=/usr/lib/sluice/18/bin:$PATH
ENV PG_MAJOR=18
ENV PGDATA=/var/lib/postgresql/18/docker

COPY packaging/container/docker-entrypoint.sh /usr/local/bin/
VOLUME /var/lib/postgresql
EXPOSE 5432
STOPSIGNAL SIGINT
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["postgres"]
