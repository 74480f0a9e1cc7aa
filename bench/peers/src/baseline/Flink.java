package baseline;

import static java.nio.charset.StandardCharsets.UTF_8;

import baseline.Events.Alert;
import baseline.Events.Contribution;
import baseline.Events.Measurement;
import baseline.Events.Result;
import baseline.Events.Telemetry;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serializer;

/**
 * The pipeline as one Flink job on a local cluster, exactly once. Its operators are chained with no shuffle and no copy,
 * its state is on the heap, and it has the algorithm of {@link LatestPerNode}, with the same limits.
 */
final class Flink {
  private Flink() {}

  private static final Deserializer<Telemetry> TELEMETRY = Json.FAST.serde(Telemetry.class).deserializer();
  private static final Serializer<Object> JSON = Json.FAST.serde(Object.class).serializer();

  /** A record on its way to the sink. */
  private record Output(String topic, String key, long timestamp, byte[] json) {}

  static void run(String brokers, String group, Main.Job job) throws Exception {
    Map<String, String> settings =
        Map.of(
            "execution.checkpointing.interval", "1s",
            "execution.checkpointing.dir", Path.of("checkpoints").toAbsolutePath().toUri().toString(),
            "jobmanager.bind-host", "127.0.0.1",
            "pipeline.object-reuse", "true",
            "state.backend.type", "hashmap");
    var environment = StreamExecutionEnvironment.createLocalEnvironment(1, Configuration.fromMap(settings));
    var source =
        KafkaSource.<Telemetry>builder()
            .setBootstrapServers(brokers)
            .setTopics(job.input())
            .setGroupId(group)
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "2000")
            .setProperty("max.partition.fetch.bytes", "262144")
            .setProperty("register.consumer.metrics", "false")
            .setValueOnlyDeserializer(new Decoder())
            .build();
    KafkaRecordSerializationSchema<Output> toRecord =
        (output, context, time) ->
            new ProducerRecord<>(output.topic(), null, output.timestamp(), output.key().getBytes(UTF_8), output.json());
    var sink =
        KafkaSink.<Output>builder()
            .setBootstrapServers(brokers)
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(group)
            .setTransactionNamingStrategy(TransactionNamingStrategy.INCREMENTING)
            .setProperty("transaction.timeout.ms", "60000")
            .setProperty("batch.size", "262144")
            .setProperty("linger.ms", "100")
            .setProperty("buffer.memory", "8388608")
            .setProperty("compression.type", "lz4")
            .setProperty("register.producer.metrics", "false")
            .setRecordSerializer(toRecord)
            .build();
    var telemetry = environment.fromSource(source, WatermarkStrategy.noWatermarks(), "telemetry");
    DataStreamUtils.reinterpretAsKeyedStream(telemetry, event -> event.nodeGroupId, Types.STRING)
        .process(new Stages(job), TypeInformation.of(Output.class))
        .sinkTo(sink);
    environment.execute();
  }

  private static final class Decoder extends AbstractDeserializationSchema<Telemetry> {
    private static final long serialVersionUID = 1;

    @Override
    public Telemetry deserialize(byte[] json) {
      return TELEMETRY.deserialize(null, json);
    }
  }

  private static final class Stages extends KeyedProcessFunction<String, Telemetry, Output> {
    private static final long serialVersionUID = 1;

    private final Main.Job job;
    /** Each node's timestamp and value. */
    private transient MapState<String, Tuple2<Long, Double>> latest;
    /** The end of the group's earliest open window. */
    private transient ValueState<Long> end;

    private transient ValueState<Boolean> firing;

    Stages(Main.Job job) {
      this.job = job;
    }

    @Override
    public void open(OpenContext context) {
      TypeInformation<Tuple2<Long, Double>> point = Types.TUPLE(Types.LONG, Types.DOUBLE);
      latest = getRuntimeContext().getMapState(new MapStateDescriptor<>("latest", Types.STRING, point));
      end = getRuntimeContext().getState(new ValueStateDescriptor<>("end", Types.LONG));
      firing = getRuntimeContext().getState(new ValueStateDescriptor<>("firing", Types.BOOLEAN));
    }

    @Override
    public void processElement(Telemetry event, Context context, Collector<Output> out) throws Exception {
      for (Measurement reading : Plain.measurements(event)) {
        byte[] json = JSON.serialize(null, reading);
        out.collect(new Output(job.outputs().get(0), reading.nodeGroupId, reading.receivedAt, json));
        if (reading.name.equals("t") && reading.quality == null) {
          out.collect(new Output(job.outputs().get(1), reading.nodeGroupId, reading.receivedAt, json));
          average(reading, out);
        }
      }
    }

    private void average(Measurement reading, Collector<Output> out) throws Exception {
      long hop = job.hop().toMillis();
      long next = (reading.timestamp / hop + 1) * hop;
      Long open = end.value();
      if (open == null || open < next) {
        for (long due = open == null ? next : open; due < next; due += hop) {
          close(reading.nodeGroupId, due, out);
        }
        end.update(next);
      }
      latest.put(reading.nodeId, Tuple2.of(reading.timestamp, reading.value));
    }

    private void close(String group, long due, Collector<Output> out) throws Exception {
      long start = due - job.size().toMillis();
      List<Contribution> readings = new ArrayList<>();
      for (var node : latest.entries()) {
        if (node.getValue().f0 >= start) {
          readings.add(new Contribution(node.getKey(), group, node.getValue().f1, node.getValue().f0));
        }
      }
      if (readings.isEmpty()) {
        return;
      }
      Result result = Result.of(group, start, due, readings);
      byte[] json = JSON.serialize(null, result);
      job.results().forEach(topic -> out.collect(new Output(topic, group, due, json)));
      boolean wasFiring = Boolean.TRUE.equals(firing.value());
      Alert alert = Alert.of(result, wasFiring);
      if (alert != null) {
        firing.update(!wasFiring);
        job.alerts().forEach(topic -> out.collect(new Output(topic, group, due, JSON.serialize(null, alert))));
      }
    }
  }
}
