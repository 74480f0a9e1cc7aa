package baseline;

import static java.nio.charset.StandardCharsets.UTF_8;

import baseline.Events.Contribution;
import baseline.Events.Measurement;
import baseline.Events.Result;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/** The DSL with stores in memory, a cache, large batches, and state that needs no decoding. */
final class Tuned {
  private Tuned() {}

  static final Map<String, String> PROPERTIES =
      Map.of(
          "commit.interval.ms", "1000",
          "statestore.cache.max.bytes", "33554432",
          "producer.batch.size", "262144",
          "producer.buffer.memory", "8388608",
          "producer.compression.type", "lz4",
          "consumer.max.poll.records", "2000",
          "consumer.max.partition.fetch.bytes", "262144");

  /** All that a Splitter needs to decode. */
  static final class Head {
    public String name;
    public String quality;
  }

  static void splitter(StreamsBuilder builder, Main.Job job) {
    Deserializer<Head> heads = Json.FAST.serde(Head.class).deserializer();
    builder.stream(job.input(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .filter((group, bytes) -> {
          Head head = heads.deserialize(null, bytes);
          return head.name.equals("t") && head.quality == null;
        })
        .to(job.outputs().get(0), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
  }

  static void average(StreamsBuilder builder, Main.Job job) {
    Result.write(average(builder.stream(job.input(), Measurement.byEventTime(Json.FAST)), job), job.outputs(), Json.FAST);
  }

  static KStream<String, Result> average(KStream<String, Measurement> measurements, Main.Job job) {
    var store = Stores.inMemoryWindowStore("windows", job.size(), job.size(), false);
    return measurements
            .groupByKey(Grouped.with(Serdes.String(), Json.FAST.serde(Measurement.class)))
            .windowedBy(TimeWindows.ofSizeWithNoGrace(job.size()).advanceBy(job.hop()))
            .aggregate(
                () -> new byte[0],
                Tuned::add,
                Materialized.<String, byte[]>as(store)
                    .withKeySerde(Serdes.String())
                    .withValueSerde(Serdes.ByteArray())
                    .withCachingEnabled())
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map((window, state) -> {
              String group = window.key();
              long start = window.window().start();
              return KeyValue.pair(group, Result.of(group, start, window.window().end(), readings(group, state)));
            });
  }

  /** A window's state is a row for each node: a hash of its ID, a timestamp, a value, and the ID after its length. */
  private static final int HEAD = 21;

  private static byte[] add(String group, Measurement measurement, byte[] state) {
    byte[] node = measurement.nodeId.getBytes(UTF_8);
    int hash = measurement.nodeId.hashCode();
    ByteBuffer rows = ByteBuffer.wrap(state);
    for (int at = 0; at < state.length; at += HEAD + state[at + HEAD - 1]) {
      if (rows.getInt(at) == hash
          && Arrays.equals(state, at + HEAD, at + HEAD + state[at + HEAD - 1], node, 0, node.length)) {
        if (measurement.timestamp > rows.getLong(at + 4)) {
          // In place: the store is given the array again, and only its last value is ever emitted.
          rows.putLong(at + 4, measurement.timestamp).putDouble(at + 12, measurement.value);
        }
        return state;
      }
    }
    return ByteBuffer.allocate(state.length + HEAD + node.length)
        .put(state)
        .putInt(hash)
        .putLong(measurement.timestamp)
        .putDouble(measurement.value)
        .put((byte) node.length)
        .put(node)
        .array();
  }

  private static List<Contribution> readings(String group, byte[] state) {
    List<Contribution> readings = new ArrayList<>();
    ByteBuffer rows = ByteBuffer.wrap(state);
    for (int at = 0; at < state.length; at += HEAD + state[at + HEAD - 1]) {
      String node = new String(state, at + HEAD, state[at + HEAD - 1], UTF_8);
      readings.add(new Contribution(node, group, rows.getDouble(at + 12), rows.getLong(at + 4)));
    }
    return readings;
  }
}
