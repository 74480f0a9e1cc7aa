# Stands in for eclipse-mosquitto where no image can be pulled: this machine's programs, with their libraries.
ARG BASE_IMAGE=debian:trixie-slim
FROM $BASE_IMAGE
COPY . /opt/mosquitto
ENV PATH=/opt/mosquitto:$PATH LD_LIBRARY_PATH=/opt/mosquitto
