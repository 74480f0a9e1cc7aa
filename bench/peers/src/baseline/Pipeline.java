package baseline;

import baseline.Events.Alert;
import baseline.Events.Measurement;
import baseline.Events.Result;
import baseline.Events.Telemetry;
import java.util.function.Function;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Ingestion, Splitter, average and Threshold as one topology. Each event is decoded once and encoded once. */
final class Pipeline {
  private Pipeline() {}

  private record Encoded(Measurement measurement, byte[] json) {}

  static void build(
      StreamsBuilder builder, Main.Job job, Function<KStream<String, Measurement>, KStream<String, Result>> average) {
    Serializer<Measurement> serializer = Json.FAST.serde(Measurement.class).serializer();
    Produced<String, byte[]> bytes = Produced.with(Serdes.String(), Serdes.ByteArray());
    var all =
        builder.stream(job.input(), Consumed.with(Serdes.String(), Json.FAST.serde(Telemetry.class)))
            .flatMapValues(Plain::measurements)
            .mapValues(measurement -> new Encoded(measurement, serializer.serialize(null, measurement)));
    all.mapValues(Encoded::json).to(job.outputs().get(0), bytes);
    var good = all.filter((group, one) -> one.measurement().name.equals("t") && one.measurement().quality == null);
    good.mapValues(Encoded::json).to(job.outputs().get(1), bytes);

    var results = average.apply(good.mapValues(Encoded::measurement));
    Result.write(results, job.results(), Json.FAST);
    builder.addStateStore(
        Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("firing"), Serdes.String(), Serdes.Boolean()));
    var alerts = results.process(Threshold::new, "firing");
    job.alerts().forEach(topic -> alerts.to(topic, Produced.with(Serdes.String(), Json.FAST.serde(Alert.class))));
  }

  private static final class Threshold extends ContextualProcessor<String, Result, String, Alert> {
    @Override
    public void process(Record<String, Result> record) {
      KeyValueStore<String, Boolean> firing = context().getStateStore("firing");
      boolean wasFiring = Boolean.TRUE.equals(firing.get(record.key()));
      Alert alert = Alert.of(record.value(), wasFiring);
      if (alert != null) {
        firing.put(record.key(), !wasFiring);
        context().forward(record.withValue(alert));
      }
    }
  }
}
