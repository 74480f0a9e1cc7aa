package baseline;

import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/** Arguments: SETTING KIND BROKERS GROUP INPUT OUTPUT[,OUTPUT...] WINDOW_MINUTES. The kind may be Pipeline. */
public final class Main {
  private Main() {}

  /** What one run reads, writes and computes. */
  record Job(String input, List<String> outputs, Duration size, Duration hop) implements Serializable {
    /** A pipeline's outputs are the topics of measurements, of the quantity, two of results, and two of alerts. */
    List<String> results() {
      return outputs.subList(2, 4);
    }

    List<String> alerts() {
      return outputs.subList(4, 6);
    }
  }

  public static void main(String[] arguments) throws Exception {
    String setting = arguments[0];
    Duration size = Duration.ofMinutes(Long.parseLong(arguments[6]));
    Job job = new Job(arguments[4], List.of(arguments[5].split(",")), size, Duration.ofMinutes(1));
    if (setting.equals("flink")) {
      Flink.run(arguments[2], arguments[3], job);
      return;
    }
    StreamsBuilder builder = new StreamsBuilder();
    switch (setting + " " + arguments[1]) {
      case "plain Ingestion" -> Plain.ingestion(builder, job, Json.PLAIN);
      case "plain Splitter" -> Plain.splitter(builder, job);
      case "plain WindowedAverage" -> Plain.average(builder, job);
      case "tuned Ingestion" -> Plain.ingestion(builder, job, Json.FAST);
      case "tuned Splitter" -> Tuned.splitter(builder, job);
      case "tuned WindowedAverage" -> Tuned.average(builder, job);
      case "processor WindowedAverage" -> LatestPerNode.average(builder, job);
      case "tuned Pipeline" -> Pipeline.build(builder, job, readings -> Tuned.average(readings, job));
      case "processor Pipeline" -> Pipeline.build(builder, job, readings -> LatestPerNode.average(builder, readings, job));
      default -> throw new IllegalArgumentException("there is no " + setting + " " + arguments[1]);
    }

    Properties properties = new Properties();
    properties.put("bootstrap.servers", arguments[2]);
    properties.put("application.id", arguments[3]);
    properties.put("processing.guarantee", "exactly_once_v2");
    properties.put("state.dir", "state");
    if (!setting.equals("plain")) {
      properties.putAll(Tuned.PROPERTIES);
    }
    new KafkaStreams(builder.build(), properties).start();
  }
}
