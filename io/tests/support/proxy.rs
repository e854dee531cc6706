//! An HTTP and SOCKS 5 proxy on loopback. Whatever host it is asked for, it goes to that port of
//! 127.0.0.1.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;
use std::thread;

use crate::support::with_server;

const SOCKS_VERSION: u8 = 5;

/// Runs `test` with the proxy's port, and the head of each request that it has had. That of a SOCKS
/// request is made up, in the same form.
pub(crate) fn with_proxy(test: impl FnOnce(&str, &Mutex<Vec<String>>)) {
    let heads = Mutex::default();
    with_server(
        |socket| serve(&socket, &heads),
        |address, _| test(address.rsplit(':').next().unwrap(), &heads),
    );
}

fn serve(mut client: &TcpStream, heads: &Mutex<Vec<String>>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    match reader.fill_buf()?.first() {
        None => return Ok(()),
        Some(&SOCKS_VERSION) => head = socks_request(&mut reader, client)?,
        Some(_) => while reader.read_line(&mut head)? > 2 {},
    }
    heads.lock().unwrap().push(head.clone());
    let mut words = head.split(' ');
    let (method, target) = (words.next().unwrap(), words.next().unwrap());
    let authority = target.trim_start_matches("http://").split('/').next().unwrap();
    let port: u16 = authority.rsplit(':').next().unwrap().parse().unwrap();
    let mut server = &TcpStream::connect(("127.0.0.1", port))?;
    match method {
        "SOCKS" => client.write_all(&[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0])?,
        "CONNECT" => client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?,
        _ => server.write_all(head.replacen(&format!("http://{authority}"), "", 1).as_bytes())?,
    }
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut server, &mut client);
            client.shutdown(Shutdown::Both)
        });
        let _ = io::copy(&mut reader, &mut server);
        server.shutdown(Shutdown::Both)
    })
}

fn socks_request(reader: &mut impl Read, mut client: &TcpStream) -> io::Result<String> {
    let mut take = |len: u8| {
        let mut bytes = vec![0; len.into()];
        reader.read_exact(&mut bytes).map(|()| bytes)
    };
    let method_count = take(2)?[1];
    take(method_count)?;
    client.write_all(&[SOCKS_VERSION, 0])?;
    let is_name = take(4)?[3] == 3;
    let host_len = if is_name { take(1)?[0] } else { 4 };
    let (_host, port) = (take(host_len)?, take(2)?);
    Ok(format!("SOCKS host:{} 5\r\n\r\n", u16::from_be_bytes([port[0], port[1]])))
}
