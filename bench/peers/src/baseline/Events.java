package baseline;

import java.util.Comparator;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;

/** Swale's events, as far as the workloads use them. Those read by the million have plain fields. */
public final class Events {
  private Events() {}

  public static final class Telemetry {
    public String nodeId;
    public String nodeGroupId;
    public Long timestamp;
    public long receivedAt;
    public List<Reading> measurements;
  }

  public static final class Reading {
    public String name;
    public double value;
    public String unit;
  }

  static final class Measurement {
    public String name;
    public double value;
    public String unit;
    public String nodeId;
    public String nodeGroupId;
    public long timestamp;
    public long receivedAt;
    public String quality;

    static Consumed<String, Measurement> byEventTime(Json json) {
      return Consumed.with(Serdes.String(), json.serde(Measurement.class))
          .withTimestampExtractor((record, partitionTime) -> ((Measurement) record.value()).timestamp);
    }
  }

  record Alert(String state, String nodeGroupId, double value, long timestamp) {
    private static final double LIMIT = 22.8;

    /** Null unless the result starts or ends an alert. */
    static Alert of(Result result, boolean wasFiring) {
      boolean isFiring = result.value() > LIMIT;
      String state = isFiring ? "Firing" : "Resolved";
      return isFiring == wasFiring ? null : new Alert(state, result.nodeGroupId(), result.value(), result.timestamp());
    }
  }

  record Window(long start, long end) {}

  record Contribution(String nodeId, String nodeGroupId, double value, long timestamp) {}

  record Result(
      String name,
      double value,
      String unit,
      String nodeGroupId,
      long timestamp,
      Window window,
      int contributingNodes,
      List<Contribution> readings,
      Map<String, Long> parameters) {

    static Result of(String group, long start, long end, List<Contribution> readings) {
      readings.sort(Comparator.comparing(Contribution::nodeId));
      double mean = readings.stream().mapToDouble(Contribution::value).sum() / readings.size();
      Window window = new Window(start, end);
      Map<String, Long> parameters = Map.of("size", end - start);
      return new Result("t", mean, "celsius", group, end, window, readings.size(), readings, parameters);
    }

    /** Encodes each once, for all its topics. */
    static void write(KStream<String, Result> results, List<String> topics, Json json) {
      Serde<Result> serde = json.serde(Result.class);
      KStream<String, byte[]> encoded = results.mapValues(result -> serde.serializer().serialize(null, result));
      topics.forEach(topic -> encoded.to(topic, Produced.with(Serdes.String(), Serdes.ByteArray())));
    }
  }
}
