import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublisher;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;

/** Uploads, fits and predicts with the standard client at its defaults. Prints each reply. */
public class Calls {
    public static void main(String[] arguments) throws Exception {
        byte[] table = ("x,y\n" + "0,1\n1,3\n2,5\n".repeat(50_000)).getBytes();
        post(arguments[0] + "/v1/datasets?name=java",
            BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(table)));
        post(arguments[0] + "/v1/models", BodyPublishers.ofString(
            "{\"dataset_id\": \"java\", \"name\": \"java\", \"target\": \"y\", \"diagnose\": false}"));
        post(arguments[0] + "/v1/models/java/predict", BodyPublishers.ofString("{\"x\": 10}"));
    }

    static final HttpClient CLIENT = HttpClient.newHttpClient();

    static void post(String url, BodyPublisher body) throws Exception {
        HttpRequest request = HttpRequest.newBuilder(URI.create(url)).POST(body).build();
        System.out.println(CLIENT.send(request, BodyHandlers.ofString()).body());
    }
}
