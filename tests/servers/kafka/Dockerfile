# Stands in for apache/kafka where no image can be pulled: `java` on the PATH, and the jars in the same place.
ARG BASE_IMAGE=debian:trixie-slim
FROM $BASE_IMAGE
COPY java /opt/java
COPY libs /opt/kafka/libs
ENV PATH=/opt/java/bin:$PATH LD_LIBRARY_PATH=/opt/java/lib
RUN java -Xshare:dump >/dev/null
USER 1000
