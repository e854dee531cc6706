//! Finds the AWS region in a broker's name, by the rules of AWS's Java library.

/// These are only looked for in names of one's own, so a new region needs no entry to work.
const REGIONS: &str = "af-south-1 ap-east-1 ap-east-2 ap-northeast-1 ap-northeast-2 ap-northeast-3 \
    ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ap-southeast-4 \
    ap-southeast-5 ap-southeast-6 ap-southeast-7 ca-central-1 ca-west-1 cn-north-1 cn-northwest-1 \
    eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 \
    eusc-de-east-1 il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1 us-east-1 us-east-2 \
    us-gov-east-1 us-gov-west-1 us-iso-east-1 us-iso-west-1 us-isob-east-1 us-west-1 us-west-2";

const DOMAINS: [&str; 5] = [
    ".amazonaws.com",
    ".amazonaws.com.cn",
    ".amazonaws.eu",
    ".api.aws",
    ".api.amazonwebservices.com.cn",
];

/// The region of one of AWS's own names, such as `b-1.orders.x1y2.c3.kafka.eu-west-1.amazonaws.com`.
pub(super) fn of_endpoint(host: &str) -> Option<String> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let label = DOMAINS.iter().find_map(|domain| host.strip_suffix(domain))?.rsplit('.').next()?;
    let is_region =
        label.matches('-').count() >= 2 && label.ends_with(|c: char| c.is_ascii_digit());
    is_region.then(|| label.to_owned())
}

/// A region anywhere in a name, such as `kafka-eu-west-1.example.com`.
pub(super) fn mentioned_in(host: &str) -> Option<String> {
    REGIONS.split(' ').find(|region| host.contains(region)).map(str::to_owned)
}
