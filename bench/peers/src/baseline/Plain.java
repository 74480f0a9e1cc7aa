package baseline;

import baseline.Events.Contribution;
import baseline.Events.Measurement;
import baseline.Events.Reading;
import baseline.Events.Result;
import baseline.Events.Telemetry;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;

/** The DSL with its defaults: RocksDB, and JSON for events and state alike. */
final class Plain {
  private Plain() {}

  static final class Aggregate {
    public Map<String, Measurement> latest = new HashMap<>();
  }

  static void ingestion(StreamsBuilder builder, Main.Job job, Json json) {
    builder.stream(job.input(), Consumed.with(Serdes.ByteArray(), json.serde(Telemetry.class)))
        .flatMapValues(Plain::measurements)
        .to(job.outputs().get(0), Produced.with(Serdes.ByteArray(), json.serde(Measurement.class)));
  }

  static List<Measurement> measurements(Telemetry event) {
    List<Measurement> measurements = new ArrayList<>(event.measurements.size());
    for (Reading reading : event.measurements) {
      if (reading.name.equalsIgnoreCase("t")) {
        Measurement measurement = new Measurement();
        measurement.name = "t";
        measurement.value = "fahrenheit".equals(reading.unit) ? (reading.value - 32) / 1.8 : reading.value;
        measurement.unit = "celsius";
        measurement.nodeId = event.nodeId;
        measurement.nodeGroupId = event.nodeGroupId;
        measurement.timestamp = event.timestamp == null ? event.receivedAt : event.timestamp;
        measurement.receivedAt = event.receivedAt;
        measurements.add(measurement);
      }
    }
    return measurements;
  }

  static void splitter(StreamsBuilder builder, Main.Job job) {
    builder.stream(job.input(), Measurement.byEventTime(Json.PLAIN))
        .filter((group, measurement) -> measurement.name.equals("t") && measurement.quality == null)
        .to(job.outputs().get(0), Produced.with(Serdes.String(), Json.PLAIN.serde(Measurement.class)));
  }

  static void average(StreamsBuilder builder, Main.Job job) {
    var results =
        builder.stream(job.input(), Measurement.byEventTime(Json.PLAIN))
            .groupByKey()
            .windowedBy(TimeWindows.ofSizeWithNoGrace(job.size()).advanceBy(job.hop()))
            .aggregate(Aggregate::new, Plain::add, Materialized.with(Serdes.String(), Json.PLAIN.serde(Aggregate.class)))
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map((window, aggregate) -> {
              List<Contribution> readings = new ArrayList<>();
              for (Measurement one : aggregate.latest.values()) {
                readings.add(new Contribution(one.nodeId, one.nodeGroupId, one.value, one.timestamp));
              }
              Result result = Result.of(window.key(), window.window().start(), window.window().end(), readings);
              return KeyValue.pair(window.key(), result);
            });
    Result.write(results, job.outputs(), Json.PLAIN);
  }

  private static Aggregate add(String group, Measurement measurement, Aggregate aggregate) {
    aggregate.latest.merge(measurement.nodeId, measurement, (old, next) -> next.timestamp > old.timestamp ? next : old);
    return aggregate;
  }
}
