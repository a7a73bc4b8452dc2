-- Milliseconds between a connection's requests, so that wrk leaves the processors to Tomcat.
function delay() return 2 end
