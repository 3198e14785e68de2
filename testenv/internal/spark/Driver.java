import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.spark.SparkThrowable;
import org.apache.spark.api.python.Py4JServer;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.util.CharVarcharUtils;
import org.apache.spark.sql.types.StructField;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Runs Spark SQL for the Go side: JSON lines in on standard input and out on standard output, and
 * a thread for each statement. It ends with its input.
 */
public class Driver {
  static final ObjectMapper JSON = new ObjectMapper();
  static final PrintStream OUT = new PrintStream(System.out, true, StandardCharsets.UTF_8);
  static final ThreadLocal<JsonNode> REQUEST = new ThreadLocal<>();
  static final Map<String, CompletableFuture<Boolean>> PAUSED = new ConcurrentHashMap<>();

  public static void main(String[] args) throws IOException {
    System.setOut(System.err);
    // Spark finds PausingLogStore through the context's loader.
    Thread.currentThread().setContextClassLoader(Driver.class.getClassLoader());
    SparkSession spark = SparkSession.builder().getOrCreate();
    spark.sparkContext().setLogLevel("ERROR");

    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      JsonNode request = JSON.readTree(line);
      String id = request.path("id").asText();
      switch (request.path("op").asText()) {
        case "run" -> new Thread(() -> run(spark, id, request)).start();
        case "cancel" -> spark.sparkContext().cancelJobGroupAndFutureJobs(id);
        case "gateway" -> openGateway(spark, id);
        case "commit" -> PAUSED.remove(id).complete(true);
        default -> PAUSED.remove(id).complete(false);
      }
    }
    Runtime.getRuntime().halt(0);
  }

  /** Lets one PySpark program use this JVM, on a loopback port and with a secret. */
  static void openGateway(SparkSession spark, String id) {
    var server = new Py4JServer(spark.sparkContext().getConf());
    server.start();
    String port = Integer.toString(server.getListeningPort());
    reply(Map.of("id", id, "rows", List.of(List.of(port, server.secret()))));
  }

  static void run(SparkSession spark, String id, JsonNode request) {
    REQUEST.set(request);
    try {
      SparkSession.setActiveSession(spark);
      spark.sparkContext().setJobGroup(id, id, true);
      Dataset<Row> result = spark.sql(request.path("sql").asText());
      List<Object> columns = new ArrayList<>();
      for (StructField f : result.schema().fields()) {
        columns.add(
            Map.of(
                "name", f.name(),
                "type", f.dataType().sql(),
                "declared", CharVarcharUtils.getRawType(f.metadata()).getOrElse(f::dataType).sql(),
                "nullable", f.nullable(),
                "comment", f.getComment().getOrElse(() -> "")));
      }
      reply(Map.of("id", id, "columns", columns, "rows", encode(result.collectAsList())));
    } catch (Throwable failure) {
      // The first cause with a class of its own says the most.
      Throwable shown = failure;
      String condition = "";
      for (Throwable t = failure; t != null && condition.isEmpty(); t = t.getCause()) {
        if (t instanceof SparkThrowable s && s.getCondition() != null) {
          if (!s.getCondition().startsWith("_LEGACY") && !s.getCondition().equals("TASK_WRITE_FAILED")) {
            shown = t;
            condition = s.getCondition();
          }
        }
      }
      String message = condition.isEmpty() ? shown.toString() : shown.getMessage();
      reply(Map.of("id", id, "class", condition, "error", message));
    }
  }

  /** Makes a scalar text, with times as seconds and nanoseconds, and anything nested a list. */
  static Object encode(Object value) {
    if (value == null) return null;
    if (value instanceof byte[] b) return Base64.getEncoder().encodeToString(b);
    if (value instanceof Float f) return Double.toString(f);
    if (value instanceof BigDecimal d) return d.toPlainString();
    if (value instanceof LocalDate d) return encode(d.atStartOfDay());
    if (value instanceof LocalDateTime t) return encode(t.toInstant(ZoneOffset.UTC));
    if (value instanceof Instant t) return t.getEpochSecond() + " " + t.getNano();
    if (value instanceof Row row) return encode(row.toSeq());
    if (value instanceof scala.collection.Seq<?> s) return encode(CollectionConverters.asJava(s));
    List<Object> items = new ArrayList<>();
    if (value instanceof List<?> list) {
      list.forEach(item -> items.add(encode(item)));
    } else if (value instanceof scala.collection.Map<?, ?> map) {
      for (var entry : CollectionConverters.asJava(map).entrySet()) {
        items.add(encode(entry.getKey()));
        items.add(encode(entry.getValue()));
      }
    } else {
      return value.toString();
    }
    return items;
  }

  static void reply(Map<String, Object> message) {
    OUT.println(JSON.valueToTree(message).toString());
  }

  /** Holds a statement that asks for it between writing its data and committing. */
  public static class PausingLogStore extends io.delta.storage.HDFSLogStore {
    public PausingLogStore(Configuration conf) {
      super(conf);
    }

    @Override
    public void write(Path path, Iterator<String> actions, Boolean overwrite, Configuration conf)
        throws IOException {
      JsonNode request = REQUEST.get();
      if (request != null && request.path("pause").asBoolean() && path.getName().endsWith(".json")) {
        REQUEST.remove();
        String id = request.path("id").asText();
        var verdict = new CompletableFuture<Boolean>();
        PAUSED.put(id, verdict);
        reply(Map.of("id", id, "paused", true));
        if (!verdict.join()) throw new CancellationException("stopped before its commit");
      }
      super.write(path, actions, overwrite, conf);
    }
  }
}
