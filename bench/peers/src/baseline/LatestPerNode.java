package baseline;

import baseline.Events.Contribution;
import baseline.Events.Measurement;
import baseline.Events.Result;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * Swale's own algorithm on the Processor API, without the DSL's windows: one entry a node, and a scan when a window
 * closes. It is right only for ordered input with no grace, and closes nothing in silence.
 */
final class LatestPerNode extends ContextualProcessor<String, Measurement, String, Result> {
  private final long size;
  private final long hop;
  /** The end of each group's earliest open window. The store has it too, under the group's name. */
  private final Map<String, Long> ends = new HashMap<>();

  private KeyValueStore<String, byte[]> store;

  private LatestPerNode(Main.Job job) {
    size = job.size().toMillis();
    hop = job.hop().toMillis();
  }

  static void average(StreamsBuilder builder, Main.Job job) {
    var readings = builder.stream(job.input(), Measurement.byEventTime(Json.FAST));
    Result.write(average(builder, readings, job), job.outputs(), Json.FAST);
  }

  static KStream<String, Result> average(StreamsBuilder builder, KStream<String, Measurement> readings, Main.Job job) {
    builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("latest"), Serdes.String(), Serdes.ByteArray())
            .withCachingEnabled());
    return readings.process(() -> new LatestPerNode(job), "latest");
  }

  @Override
  public void init(ProcessorContext<String, Result> context) {
    super.init(context);
    store = context.getStateStore("latest");
  }

  @Override
  public void process(Record<String, Measurement> record) {
    String group = record.key();
    Measurement reading = record.value();
    long next = (reading.timestamp / hop + 1) * hop;
    Long end = ends.get(group);
    if (end == null || end < next) {
      byte[] stored = store.get(group);
      for (long due = stored == null ? next : ByteBuffer.wrap(stored).getLong(); due < next; due += hop) {
        close(group, due);
      }
      ends.put(group, next);
      store.put(group, ByteBuffer.allocate(8).putLong(next).array());
    }
    byte[] point = ByteBuffer.allocate(16).putLong(reading.timestamp).putDouble(reading.value).array();
    store.put(group + "/" + reading.nodeId, point);
  }

  private void close(String group, long end) {
    List<Contribution> readings = new ArrayList<>();
    try (var nodes = store.prefixScan(group + "/", new StringSerializer())) {
      nodes.forEachRemaining(node -> {
        ByteBuffer point = ByteBuffer.wrap(node.value);
        if (point.getLong(0) >= end - size) {
          String id = node.key.substring(group.length() + 1);
          readings.add(new Contribution(id, group, point.getDouble(8), point.getLong(0)));
        }
      });
    }
    if (!readings.isEmpty()) {
      context().forward(new Record<>(group, Result.of(group, end - size, end, readings), end));
    }
  }
}
